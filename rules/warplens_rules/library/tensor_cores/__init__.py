"""The products that a warp, or four of them, make of matrices that are spread over their lanes."""

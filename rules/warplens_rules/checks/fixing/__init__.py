"""Makes the edits of fixes, and tries them."""

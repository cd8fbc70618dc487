"""Build flags, the compile cache, PTX and SASS maps, occupancy."""

"""Image filters: those of IBSI 2, and the image types of PyRadiomics."""

"""Radiomics: shape, intensity and texture features of a region in a scan."""

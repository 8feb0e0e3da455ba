"""Operations on grids of voxels: resample, filter, bin."""

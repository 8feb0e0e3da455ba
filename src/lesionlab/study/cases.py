from lesionlab.io.pairs import read_pair as load_case  # noqa: F401

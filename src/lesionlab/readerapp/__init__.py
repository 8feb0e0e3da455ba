"""The reader study's web server and viewer."""

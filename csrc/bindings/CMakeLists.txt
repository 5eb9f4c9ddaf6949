# libbraid.so holds every layer and needs no Python.

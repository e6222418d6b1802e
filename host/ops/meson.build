layer_sources = files('down.cpp', 'up.cpp')

layer_sources = files('bundle.cpp', 'credentials.cpp', 'service.cpp')

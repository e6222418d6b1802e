host_sources += files('bundle.cpp', 'service.cpp')

host_sources += files('error.cpp', 'text.cpp')

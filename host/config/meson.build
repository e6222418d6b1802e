host_sources += files()

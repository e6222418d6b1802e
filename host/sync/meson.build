layer_sources = files('mounts.cpp', 'rsync.cpp')

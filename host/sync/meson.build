layer_sources = files('mounts.cpp', 'rsync.cpp')
layer_sources += custom_target(input: ['scripts/rsync_server.sh'], kwargs: embedded)

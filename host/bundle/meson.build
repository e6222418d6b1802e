layer_sources = files('bundle.cpp', 'credentials.cpp', 'service.cpp')
layer_sources += custom_target(
  input: [
    'scripts/find_bundle.sh',
    'scripts/install_bundle.sh',
    'scripts/launcher.sh',
    'scripts/service.sh',
    'scripts/service_processes.sh',
    'scripts/store_file.sh',
    'scripts/supervisor.sh',
  ],
  kwargs: embedded,
)

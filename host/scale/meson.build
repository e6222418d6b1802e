layer_sources = files(
  'autostop.cpp',
  'control.cpp',
  'decision.cpp',
  'autoscaler_files.cpp',
  'head_file.cpp',
  'head_bundle.cpp',
  'load.cpp',
  'loop.cpp',
  'node_events.cpp',
  'own_removal.cpp',
  'packing.cpp',
  'provider_check.cpp',
  'report.cpp',
  'shrinker.cpp',
  'users.cpp',
  'worker_pool.cpp',
  'source.cpp',
  'succession.cpp',
)

# The program that reads Ray's demand is compiled in, as a string.
configure_file(
  input: 'ray_demand.inc.in',
  output: 'ray_demand.inc',
  configuration: {'PROGRAM': import('fs').read('ray_demand.py')},
)
layer_sources += custom_target(
  input: [
    'scripts/admit_user.sh',
    'scripts/find_user.sh',
    'scripts/last_command.sh',
    'scripts/mark_leaving.sh',
    'scripts/ray_python.sh',
    'scripts/read_autoscaler.sh',
    'scripts/replace_kit.sh',
    'scripts/write_autoscaler.sh',
  ],
  kwargs: embedded,
)

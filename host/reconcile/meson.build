layer_sources = files(
  'backend.cpp',
  'gate.cpp',
  'head_hold.cpp',
  'launch_policy.cpp',
  'launcher.cpp',
  'observer.cpp',
  'reconciler.cpp',
  'reconciler_down.cpp',
  'reconciler_head.cpp',
  'reconciler_outcome.cpp',
  'update.cpp',
  'updater.cpp',
)

layer_sources = files(
  'attempt.cpp',
  'controller.cpp',
  'order.cpp',
  'runner.cpp',
  'server.cpp',
  'site.cpp',
  'store.cpp',
  'submission.cpp',
)

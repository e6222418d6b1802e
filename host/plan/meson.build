layer_sources = files(
  'difference.cpp',
  'plan.cpp',
  'work.cpp',
)

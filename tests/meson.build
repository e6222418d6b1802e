subdir('unit')
subdir('plugins')

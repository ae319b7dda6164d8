project(
  'fastnn',
  'c',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'src/fastnn',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels'],
  install_tag: 'python-runtime',
)
subdir('src/fastnn/_kernels')

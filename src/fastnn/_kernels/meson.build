# Built once: threads and processor features.
plain_modules = ['team', 'processor']
# Built once per instruction set and precision, as NAME_SET_BITS.
vector_modules = [
  'common/columns',
  'common/conversion',
  'common/eigen',
  'common/images',
  'common/layers',
  'common/matrices',
  'common/projection',
  'common/scatter',
  'common/schedules',
  'common/searches',
  'common/triangles',
  'generative/gaps',
  'generative/generation',
  'generative/inversion',
  'generative/learning',
  'generative/weighing',
  'feedforward/curvature',
  'feedforward/filters',
  'feedforward/linear',
  'feedforward/training',
  'associative/associators',
  'associative/coding',
  'associative/hopfield',
  'associative/overlaps',
  'associative/storage',
  'competitive/bits',
  'competitive/kohonen',
  'competitive/lvq',
  'competitive/seeds',
  'competitive/smoothing',
  'competitive/spaces',
  'competitive/sparse_winners',
  'competitive/winners',
]
only_float64 = ['coding', 'eigen', 'overlaps', 'smoothing', 'sparse_winners']

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-march=x86-64-v3'],
    'avx512': ['-march=x86-64-v4', '-mprefer-vector-width=512'],
  }
endif

# Fast-math is left out: it breaks the vector exp and changes the whole process's denormals.
c_args = ['-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math', '-g0']
package = 'fastnn/_kernels'
cython = [find_program('cython', version: '>=3.1'), '-3']
directives = [
  'boundscheck=@0@'.format(get_option('bounds_checks') ? 'True' : 'False'),
  'wraparound=False',
  'cdivision=True',
  'initializedcheck=False',
  'binding=False',
  'auto_pickle=False',
]

# Cython's memoryview code, compiled once for all the modules.
py.extension_module(
  '_cyutility',
  custom_target(output: '_cyutility.c', command: [cython, '--generate-shared', '@OUTPUT@']),
  subdir: package,
  install: true,
)

foreach path : plain_modules + vector_modules
  name = path.split('/')[-1]
  source = custom_target(
    input: path + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [
      cython, '--depfile', '-X', ','.join(directives),
      '--module-name', 'fastnn._kernels.' + name,
      '--shared', 'fastnn._kernels._cyutility',
      '-I', meson.project_source_root() / 'src',
      '@INPUT@', '-o', '@OUTPUT@',
    ],
  )

  builds = {}
  if name in plain_modules
    builds += {name: []}
  else
    precisions = name in only_float64 ? ['64'] : ['32', '64']
    foreach set, flags : instruction_sets
      foreach bits : set in get_option('instruction_sets') ? precisions : []
        module = '_'.join(name, set, bits)
        builds += {module: flags + [f'-DREAL_BITS=@bits@', f'-DPyInit_@name@=PyInit_@module@']}
      endforeach
    endforeach
  endif

  foreach module, flags : builds
    py.extension_module(
      module,
      source,
      c_args: c_args + flags,
      include_directories: 'primitives',
      dependencies: dependency('threads'),
      subdir: package,
      install: true,
    )
  endforeach
endforeach

py.install_sources('__init__.py', subdir: package)

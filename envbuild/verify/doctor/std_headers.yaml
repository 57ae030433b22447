# Headers of C++'s standard library, beyond those that `port` adds by itself. Each has a regular
# expression for the whole names that it declares.
format: 1

includes:
  algorithm: 'std::(sort|stable_sort|min_element|max_element|find|find_if|count_if|fill|copy|reverse|unique|shuffle|transform|for_each|any_of|all_of|lower_bound|upper_bound|nth_element)'
  array: 'std::array'
  atomic: 'std::atomic'
  cassert: assert
  chrono: 'std::chrono'
  climits: '(U?INT|U?LONG|U?LLONG|SHRT|CHAR)_(MAX|MIN)'
  cmath: 'std::(sqrt|pow|floor|ceil|round|exp|log|sin|cos|fabs|isnan|isinf|isfinite)|M_PI'
  cstddef: '(std::)?(size_t|ptrdiff_t)'
  cstdio: '(std::)?(f?printf|snprintf|stderr|stdout)'
  cstdlib: '(std::)?(malloc|free|exit|abort)'
  cstring: '(std::)?(memcpy|memset|memcmp|strlen|strcmp|strcpy)'
  functional: 'std::(function|bind)'
  iostream: 'std::(cout|cerr|endl)'
  map: 'std::map'
  memory: 'std::((shared|unique)_ptr|make_shared)'
  mutex: 'std::(mutex|lock_guard|unique_lock)'
  numeric: 'std::(iota|accumulate|partial_sum)'
  set: 'std::set'
  sstream: 'std::[io]?stringstream'
  string: 'std::(string|to_string)'
  thread: 'std::(thread|this_thread)'
  tuple: 'std::(tuple|make_tuple|tie)'
  unordered_map: 'std::unordered_map'
  unordered_set: 'std::unordered_set'
  vector: 'std::vector'

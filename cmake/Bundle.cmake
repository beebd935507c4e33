# Runs as a wheel is installed. Copies the libraries that BUILT_MODULE loads, but for the C and C++
# runtimes, to `.libs` beside its installed copy MODULE. Each takes a private name, or the loader would
# hand us whichever library of that name another package had loaded first.
#
# Their licences go to LICENCES, with those of the packages that own the files LINKED_IN.
cmake_policy(VERSION 3.22)

function(copy_licence_of file)
  file(REAL_PATH ${file} file)
  # dpkg may know a file of /usr/lib as one of /lib.
  string(REGEX REPLACE "^/usr/" "*/" pattern ${file})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" owner "${owner}")
  set(licence /usr/share/doc/${owner}/copyright)
  if(NOT EXISTS ${licence})
    message(WARNING "No licence was found for ${file}. Add it before passing the wheel on.")
    return()
  endif()
  file(READ ${licence} text)
  file(WRITE ${LICENCES}/${owner} "${text}")
  # Debian refers to the well-known licences, and does not repeat them.
  string(REGEX MATCHALL "/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]" common "${text}")
  foreach(licence ${common})
    if(EXISTS ${licence})
      cmake_path(GET licence FILENAME name)
      file(COPY_FILE ${licence} ${LICENCES}/${name})
    endif()
  endforeach()
endfunction()

function(patch file)
  execute_process(COMMAND ${PATCHELF} ${ARGN} ${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(GET_RUNTIME_DEPENDENCIES MODULES ${BUILT_MODULE} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|mvec|pthread|rt|stdc\\+\\+)\\.so")

set(renames "")
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  list(APPEND renames --replace-needed ${name} tensorwise-${name})
endforeach()
patch(${MODULE} ${renames})

cmake_path(REPLACE_FILENAME MODULE .libs OUTPUT_VARIABLE folder)
file(MAKE_DIRECTORY ${folder})
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  set(copy ${folder}/tensorwise-${name})
  file(COPY_FILE ${library} ${copy})
  patch(${copy} --set-soname tensorwise-${name})
  patch(${copy} --set-rpath $ORIGIN)
  patch(${copy} ${renames})
endforeach()

foreach(file ${libraries} ${LINKED_IN})
  copy_licence_of(${file})
endforeach()

# cmake -DHEADERS=file;... -DOUTPUT=file -P WriteExports.cmake
#
# Writes the linker's version script for libshoal.so: MXNet's C functions, and the mangled names of
# what HEADERS declare. It relies on their format, in which only a class indents its contents.
cmake_minimum_required(VERSION 3.22)

# "shoal::autograd" is "5shoal8autograd".
function(mangle result name)
  string(REPLACE "::" ";" parts ${name})
  set(mangled "")
  foreach(part ${parts})
    string(LENGTH ${part} length)
    string(APPEND mangled ${length}${part})
  endforeach()
  set(${result} ${mangled} PARENT_SCOPE)
endfunction()

set(patterns MX* NN*)
foreach(header ${HEADERS})
  file(READ ${header} text)
  # Besides comments, what would confuse a list.
  string(REGEX REPLACE "//[^\n]*|[][;]" "" text "${text}")
  string(REPLACE "\n" ";" lines "${text}")
  set(namespace "")
  set(scope "")
  foreach(line ${lines})
    if(line MATCHES "^namespace ([a-z_:]+)")
      mangle(namespace ${CMAKE_MATCH_1})
      set(scope ${namespace})
      list(APPEND patterns "_ZN${scope}[a-z]*") # Operators.
    elseif(line MATCHES "^(class|struct) [a-z ]*([A-Z][A-Za-z0-9]*).*{$")
      mangle(class ${CMAKE_MATCH_2})
      set(scope ${namespace}${class})
      # Constructors, destructors and operators; the vtable and the typeinfo.
      list(APPEND patterns "_ZN${scope}[CD][0-3]*" "_ZN${scope}[a-z]*" "_ZNK${scope}[a-z]*"
                           "_ZT[VIS]N${scope}E")
    elseif(line MATCHES "^}")
      set(scope ${namespace})
    else()
      string(REGEX MATCHALL "[A-Za-z_][A-Za-z0-9_]*\\(" names "${line}")
      string(REPLACE "(" "" names "${names}")
      foreach(name ${names})
        mangle(name ${name})
        # The name ends with E, unless an ABI tag follows.
        list(APPEND patterns "_ZN${scope}${name}[EB]*" "_ZNK${scope}${name}[EB]*")
      endforeach()
    endif()
  endforeach()
endforeach()

list(REMOVE_DUPLICATES patterns)
list(JOIN patterns ";\n    " patterns)
file(WRITE ${OUTPUT} "{\n  global:\n    ${patterns};\n  local: *;\n};\n")

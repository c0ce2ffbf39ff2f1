# On Windows CMake would choose MSVC, which lacks the GNU extensions that the kernel uses.

# clang-cl takes its headers and libraries from Visual Studio, so it is of no use without them.
execute_process(
  COMMAND "$ENV{ProgramFiles\(x86\)}/Microsoft Visual Studio/Installer/vswhere.exe"
          -latest -products * -utf8 -property installationPath
          -requires Microsoft.VisualStudio.Component.VC.Tools.x86.x64
  OUTPUT_VARIABLE visual_studio OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING UTF-8
)
if(visual_studio)
  find_program(
    compiler clang-cl NO_CACHE
    HINTS "${visual_studio}/VC/Tools/Llvm/x64/bin" PATHS "$ENV{ProgramFiles}/LLVM/bin"
  )
endif()
if(NOT compiler)
  find_program(compiler g++ NO_CACHE)
endif()
if(NOT compiler)
  message(FATAL_ERROR
    "tokkit's native engine needs clang-cl or MinGW-w64, and neither was found. Add \"C++ Clang "
    "tools for Windows\" in the Visual Studio Installer, or put MinGW's g++ on PATH."
  )
endif()
set(CMAKE_CXX_COMPILER "${compiler}")

# Cross-compiles for 64-bit Arm, and runs the tests under QEMU. scripts/make_arm_root.sh unpacks the
# libraries, in the folder that BRAID_ARM_ROOT names.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

set(BRAID_ARM_ROOT $ENV{BRAID_ARM_ROOT} CACHE PATH "The root file system for Arm")
set(CMAKE_FIND_ROOT_PATH ${BRAID_ARM_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "--target=aarch64-linux-gnu --sysroot=${BRAID_ARM_ROOT}")
endforeach()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${BRAID_ARM_ROOT})

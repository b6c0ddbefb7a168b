// Linked into the packages' kerf-nvml, so that it runs on an older C library than the one it is built with.
// glibc 2.32 and 2.34 gave these functions new versions when it moved them into libc.so. The old ones are the
// same code. "make packages" fails if the program needs any other version that RHEL 8 lacks.

#ifdef __x86_64__
#define OLD(name, version) .symver old_##name, name@version; .globl name; .hidden name; name: jmp old_##name@PLT

.text
OLD(__libc_start_main, GLIBC_2.2.5)
OLD(dlclose, GLIBC_2.2.5)
OLD(dlerror, GLIBC_2.2.5)
OLD(dlinfo, GLIBC_2.3.3)
OLD(dlopen, GLIBC_2.2.5)
OLD(dlsym, GLIBC_2.2.5)
OLD(pthread_attr_getstack, GLIBC_2.2.5)
OLD(pthread_attr_getstacksize, GLIBC_2.2.5)
OLD(pthread_create, GLIBC_2.2.5)
OLD(pthread_getattr_np, GLIBC_2.2.5)
OLD(pthread_key_create, GLIBC_2.2.5)
OLD(pthread_setspecific, GLIBC_2.2.5)
OLD(pthread_sigmask, GLIBC_2.2.5)
#endif

.section .note.GNU-stack, "", %progbits

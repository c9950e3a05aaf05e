/* Seccomp filters, built from lists of system call names that are separated by spaces.
 *
 * A list may name a call that only x86 has, such as poll. On another architecture, that name stands for the
 * call that libc makes in its place, with the arguments that libc passes. */
#pragma once

#include "base.h"

/* Makes every system call that is not in the list fail with EPERM. futex and rt_sigprocmask are always
 * allowed. These names allow only some arguments:
 *
 *   socket                     AF_UNIX
 *   socket-seqpacket           AF_UNIX, of the type SOCK_SEQPACKET
 *   socket-inet, socket-inet6  AF_INET, AF_INET6
 *   socket-route               AF_NETLINK, for routes and addresses
 *   socketpair-stream          SOCK_STREAM
 *   ioctl-socket               FIONREAD, FIONBIO and SIOCGIFINDEX
 *   clone                      no new user namespace
 *   clone-thread               a thread, and no process
 *   fcntl                      descriptor flags, status flags, F_DUPFD_CLOEXEC and locks
 *   fchmod, openat             no setuid or setgid bit in the mode
 *   openat-read                O_RDONLY, and no O_CREAT or O_TRUNC
 *   openat-plain               no O_TRUNC, and an ordinary access mode */
int confine_system_calls(const char *allowed);

/* Makes the system calls in the list fail with ENOSYS, and allows all others. "socket" refuses every family
 * but AF_UNIX, with EAFNOSUPPORT. */
int confine_refuse_system_calls(const char *refused);

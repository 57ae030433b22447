# The system's errors, with Linux's numbers and the texts of glibc's strerror. They are found by their
# text alone, because macOS and some libraries print the same numbers for other errors.
format: 1
title: The system
by_text:
  - "[Errno {number}] {text}"
  - "{text} (os error {number})"
  - "errno = {number}, error message = {text}"
errors:
  - {number: 1, name: EPERM, text: "Operation not permitted"}
  - {number: 2, name: ENOENT, text: "No such file or directory"}
  - {number: 5, name: EIO, text: "Input/output error"}
  - {number: 7, name: E2BIG, text: "Argument list too long"}
  - {number: 8, name: ENOEXEC, text: "Exec format error"}
  - {number: 11, name: EAGAIN, text: "Resource temporarily unavailable"}
  - {number: 12, name: ENOMEM, text: "Cannot allocate memory"}
  - {number: 13, name: EACCES, text: "Permission denied"}
  - {number: 16, name: EBUSY, text: "Device or resource busy"}
  - {number: 17, name: EEXIST, text: "File exists"}
  - {number: 18, name: EXDEV, text: "Invalid cross-device link"}
  - {number: 20, name: ENOTDIR, text: "Not a directory"}
  - {number: 21, name: EISDIR, text: "Is a directory"}
  - {number: 23, name: ENFILE, text: "Too many open files in system"}
  - {number: 24, name: EMFILE, text: "Too many open files"}
  - {number: 26, name: ETXTBSY, text: "Text file busy"}
  - {number: 27, name: EFBIG, text: "File too large"}
  - {number: 28, name: ENOSPC, text: "No space left on device"}
  - {number: 30, name: EROFS, text: "Read-only file system"}
  - {number: 31, name: EMLINK, text: "Too many links"}
  - {number: 32, name: EPIPE, text: "Broken pipe"}
  - {number: 36, name: ENAMETOOLONG, text: "File name too long"}
  - {number: 37, name: ENOLCK, text: "No locks available"}
  - {number: 38, name: ENOSYS, text: "Function not implemented"}
  - {number: 39, name: ENOTEMPTY, text: "Directory not empty"}
  - {number: 40, name: ELOOP, text: "Too many levels of symbolic links"}
  - {number: 95, name: EOPNOTSUPP, text: "Operation not supported"}
  - {number: 97, name: EAFNOSUPPORT, text: "Address family not supported by protocol"}
  - {number: 98, name: EADDRINUSE, text: "Address already in use"}
  - {number: 99, name: EADDRNOTAVAIL, text: "Cannot assign requested address"}
  - {number: 101, name: ENETUNREACH, text: "Network is unreachable"}
  - {number: 104, name: ECONNRESET, text: "Connection reset by peer"}
  - {number: 107, name: ENOTCONN, text: "Transport endpoint is not connected"}
  - {number: 110, name: ETIMEDOUT, text: "Connection timed out"}
  - {number: 111, name: ECONNREFUSED, text: "Connection refused"}
  - {number: 113, name: EHOSTUNREACH, text: "No route to host"}
  - {number: 116, name: ESTALE, text: "Stale file handle"}
  - {number: 121, name: EREMOTEIO, text: "Remote I/O error"}
  - {number: 122, name: EDQUOT, text: "Disk quota exceeded"}
  # These are getaddrinfo's, which Python prints in the same way.
  - {number: -2, name: EAI_NONAME, text: "Name or service not known"}
  - {number: -3, name: EAI_AGAIN, text: "Temporary failure in name resolution"}

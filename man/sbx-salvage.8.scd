sbx-salvage(8)

# NAME

sbx-salvage - read results from the disk of a dead VM

# SYNOPSIS

*/usr/libexec/sbx/sbx-salvage* [*changed*|*all*|*upper* [_BYTES_ [_FOLDER_ *ignore*|*report*]]]

# DESCRIPTION

sbx-salvage recovers a job's results when its VM has died before they were fetched. *sbx-vm*(8) runs
it, and it is not meant to be run by hand. It reads the workspace disk on standard input with
libext2fs, without mounting it, and writes the files that the job made or changed to standard
output. They are then checked like any other results; see *sbx*(7).

*sbxctl snapshot extract* also runs it. This copies the files out of the snapshot named loaded:

```
sbxctl snapshot extract loaded ./files
```

The default is *changed*. With *all*, sbx-salvage writes every file of a workspace. With *upper*, it
reads a scratch disk, and writes the files that the guest added to the image or changed in it. If
the files add up to more than _BYTES_, it names the largest ones and leaves their content out.

_FOLDER_ limits the files to those below that path. With *report*, a list of what was deleted from
the workspace comes before them. A name counts as deleted only if the whole folder could be read.

The guest wrote the disk, and could have crafted it to exploit libext2fs. So sbx-salvage refuses to
run as root. Before its first read, it closes all other descriptors, limits itself to 1G of address
space and 300 seconds of CPU time, and installs a seccomp filter under which it can open nothing.

# LIMITS

Only data that had reached the guest's disk can be salvaged. The guest's kernel starts to write a
change back after a second or two, and *fsync*(2) forces it to. So a file from the last moments may
be missing, short or out of date. The results are reported as incomplete if a file cannot be read,
or if the disk has more than 400000 files and folders.

# EXIT STATUS

0 if the output was written, even if that output reports damaged files. Otherwise 1.

# SEE ALSO

*sbx*(7), *sbx-vm*(8)

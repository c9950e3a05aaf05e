/* The folders and the accounts that every image has. The image must be this process's root. */
#pragma once

#include "base.h"

/* Creates the folders that a guest mounts on or writes in, and gives them their usual owners and modes. */
int essentials_make_folders(Error *error);

/* Creates those folders, and the accounts root and user if they are missing. */
int essentials_add(Error *error);

/* The handlers of the operations on a tenant's volumes. Those of http-files.h also serve a volume's files. */
#pragma once

#include "http-call.h"

int handle_create_volume(Call *call, Error *error);
int handle_list_volumes(Call *call, Error *error);
int handle_get_volume(Call *call, Error *error);
int handle_delete_volume(Call *call, Error *error);

int handle_stat_volume_file(Call *call, Error *error);
int handle_list_volume_files(Call *call, Error *error);
int handle_remove_volume_file(Call *call, Error *error);
int handle_volume_upload(Call *call, Error *error);

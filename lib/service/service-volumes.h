/* Operations on the caller's volumes. A `reference` is a volume's id, or the name that its tenant gave it. */
#pragma once

#include "description.h"
#include "service-request.h"

/* The order has the members of a VolumeRequest. */
int volumes_create(Request *request, const json_t *order, json_t **ret, Error *error);
int volumes_get(Request *request, const char *reference, json_t **ret, Error *error);
int volumes_list(Request *request, const Page *page, json_t **ret, Error *error);
/* Gives a Deleted. */
int volumes_delete(Request *request, const char *reference, json_t **ret, Error *error);

/* Gives the volume's row in the registry. Another tenant's volume gives no_volume, as an unknown one does. */
int volumes_find(Request *request, const char *reference, json_t **ret_row, Error *error);

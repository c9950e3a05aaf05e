/* The member `volumes` of an order. */
#pragma once

#include "service-request.h"

/* Checks that the caller owns each volume, and replaces each item by a word of Volume= that has the host's
 * name for it. An item is a VolumeMount of sdk/openapi.yaml, or a word with the caller's own name for the
 * volume. The host would let any tenant mount any tenant's volume, so every order must pass through here. */
int volume_order_resolve(Request *request, json_t *order, Error *error);

/* For a task's order that has been resolved. Adds its volumes to the assets of task-assets.h. */
int volume_order_add_assets(Request *request, const json_t *order, json_t *assets, Error *error);
/* Gives the VolumeMounts of such an order, or NULL if it has none. */
json_t *volume_order_describe(const json_t *order);

/* The same for the attachments in a sandbox's status or record. */
json_t *volume_attachments_describe(const json_t *facts);

/* The started guests of a built image. Only client-image.c uses this. */
#pragma once

#include "client-image.h"

/* Saves the guest with the network that image->guest asks for. If that has a network device, it also tries to
 * save one without. It sets *ret_started once a guest has got ready, even if the save then fails. */
int image_guests_save(const NewImage *image, bool *ret_started, Error *error);
int image_guests_remove(const char *id, Error *error);
/* Sets the network that the image's guest was last saved with. */
int image_guest_network(const char *id, Settings *ret, Error *error);

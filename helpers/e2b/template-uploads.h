/* The calls that bring in the files of a template's COPY steps. */
#pragma once

#include "call.h"

int handle_upload_url(Call *call, Error *error);
int handle_upload(Call *call, Error *error);

/* What a build works out on the host, before it starts a builder. Only lib/client itself uses this. */
#pragma once

#include "client-build.h"
#include "dockerfile-outline.h"

#define BUILD_LOCAL_IMAGES_MAX 16
#define BUILD_KEY_SIZE 65

typedef struct PlannedImage {
    char name[OUTLINE_WORD_MAX + 1];
    LocalImage image;
} PlannedImage;

typedef struct BuildPlan {
    const BuildRequest *request;
    char *dockerfile; /* It has been normalized. */
    Outline outline;
    char **ignored; /* The patterns, for a context that is a folder. */
    Settings settings;

    PlannedImage images[BUILD_LOCAL_IMAGES_MAX];
    size_t image_count;

    char *machine; /* For BuildCache. */
    char key[BUILD_KEY_SIZE];
} BuildPlan;

/* `plan` starts out as all zeroes, and needs build_plan_done() even after a failure. */
int build_plan_make(const BuildRequest *request, BuildPlan *plan, Error *error);
void build_plan_done(BuildPlan *plan);

/* A TreeProducer for the context. `userdata` is the plan. */
int build_plan_produce_context(TreeWriter *writer, void *userdata, Error *error);

/* The routes for templates and their builds. */
#include "route.h"
#include "template-builds.h"
#include "template-status.h"
#include "template-tags.h"
#include "template-uploads.h"

#define BUILD "/templates/{template}/builds/{build}"

const Route template_routes[] = {
    {"POST", "/v3/templates", "requestBuild", PLANE_CONTROL, ACCESS_KEY, handle_request_build},
    {"GET", "/templates/{template}/files/{hash}", "getUploadUrl", PLANE_CONTROL, ACCESS_KEY,
     handle_upload_url},
    {"PUT", "/templates/uploads/{hash}", "uploadBuildFiles", PLANE_CONTROL, ACCESS_BY_HANDLER, handle_upload},
    {"POST", "/v2" BUILD, "startBuild", PLANE_CONTROL, ACCESS_KEY, handle_start_build},
    {"GET", BUILD "/status", "getBuildStatus", PLANE_CONTROL, ACCESS_KEY, handle_build_status},
    {"GET", BUILD "/logs", "getBuildLogs", PLANE_CONTROL, ACCESS_KEY, handle_build_logs},

    {"GET", "/templates/aliases/{alias}", "findTemplate", PLANE_CONTROL, ACCESS_KEY, handle_find_alias},
    {"POST", "/templates/tags", "assignTags", PLANE_CONTROL, ACCESS_KEY, handle_assign_tags},
    {"DELETE", "/templates/tags", "removeTags", PLANE_CONTROL, ACCESS_KEY, handle_remove_tags},
    {"GET", "/templates/{template}/tags", "listTags", PLANE_CONTROL, ACCESS_KEY, handle_list_tags},
    {"DELETE", "/templates/{template}", "deleteTemplate", PLANE_CONTROL, ACCESS_KEY, handle_remove_template},
    {0},
};

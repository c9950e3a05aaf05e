package main

import (
	"os"
	"strings"

	sbx "sbx.example/sbx.git/sdk/go"
)

func images() {
	build := sbx.Build{Context: os.Getenv("CONTEXT")}
	var log strings.Builder
	build.Log = func(line string) { log.WriteString(line) }
	built := must(client.BuildImage(ctx, "app:v1", build))
	equal(strings.Contains(log.String(), "nothing has changed"), true)

	equal(must(client.TagImage(ctx, built.ID, "copy")).Names, &[]string{"app:v1", "copy"})
	equal(must(client.GetImage(ctx, "copy")).ID, built.ID)
	listed := ids(client.ListImages(ctx))
	equal(listed[len(listed)-1], built.ID)
	succeed(client.DeleteImage(ctx, "copy"))
	equal(as[*sbx.APIError](errorOf(client.WarmImage(ctx, "copy", nil))).Code, "no_image")

	build.File = "absent"
	equal(as[*sbx.APIError](errorOf(client.BuildImage(ctx, "other", build))).HTTPStatus, 400)
}

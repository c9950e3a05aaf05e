package main

import (
	"strings"

	sbx "sbx.example/sbx.git/sdk/go"
)

func previews() {
	box := shared(client)
	made := must(box.Preview(ctx, 3000, &sbx.PreviewOptions{LifetimeSeconds: 600}))
	equal(strings.HasPrefix(made.Origin, "http://3000-"), true)
	equal(made.URL, made.Origin+"/?sbx_token="+made.Token)
	equal(ids(box.ListPreviews(ctx)), []string{made.ID})
	succeed(box.DeletePreview(ctx, made.ID))
	equal(len(all(box.ListPreviews(ctx))), 0)
	refusal := errorOf(box.Preview(ctx, 3000, &sbx.PreviewOptions{Public: true}))
	equal(as[*sbx.APIError](refusal).Code, "not_allowed")
}

package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	sbx "sbx.example/sbx.git/sdk/go"
)

func folders() {
	box, top := shared(client), "folders-go"
	local := must(os.MkdirTemp("", "folders"))
	defer os.RemoveAll(local)
	in := func(names ...string) string { return filepath.Join(local, filepath.Join(names...)) }
	long, large := strings.Repeat("n", 200), bytes.Repeat([]byte("large"), 500_000)
	succeed(os.MkdirAll(in("up/src/.git"), 0o755))
	succeed(os.WriteFile(in("up/src/\xff"), []byte("x = 1\n"), 0o755))
	succeed(os.WriteFile(in("up", long), large, 0o644))
	succeed(os.Symlink(long, in("up/inside")))
	succeed(os.Symlink("/etc", in("up/outside")))

	equal(must(box.Upload(ctx, in("up"), top, &sbx.UploadOptions{Exclude: []string{".git"}})).Files, 4)
	listed := all(box.ListFiles(ctx, top, &sbx.FileOptions{Depth: 2}))
	odd := listed[len(listed)-1]
	equal([]any{len(listed), odd.Name, odd.Mode, odd.Owner}, []any{5, "\xff", 0o755, "user"})
	equal(must(box.Edit(ctx, odd.Path, "1", "42", nil)), 1)
	match := must(box.Search(ctx, top, &sbx.SearchOptions{Pattern: `\d\d`, Exclude: []string{}})).Matches[0]
	equal([]any{match.Path, match.Text}, []any{odd.Path, "x = 42"})
	equal(string(must(box.ReadFile(ctx, odd.Path, &sbx.FileOptions{Offset: -3, Length: 2}))), "42")

	succeed(box.Download(ctx, top, in("down"), nil))
	equal(must(os.ReadFile(in("down/inside"))), large)
	equal(must(os.Stat(in("down/src/\xff"))).Mode(), 0o755)
	equal(len(must(os.ReadDir(in("down")))), 3)
	// A link that is in the way is not written through.
	succeed(os.Mkdir(in("trap"), 0o755))
	succeed(os.Symlink(in("up/src/.git"), in("trap/src")))
	equal(errors.Is(box.Download(ctx, top, in("trap"), nil), fs.ErrExist), true)
	equal(len(must(os.ReadDir(in("up/src/.git")))), 0)
	must(box.Upload(ctx, in("up", long), top+"/one", nil))
	succeed(box.Download(ctx, top+"/one", in("new/one"), nil))
	equal(must(os.ReadFile(in("new/one"))), large)
	// Reading this file fails, and that must cut the upload.
	as[*fs.PathError](errorOf(box.Upload(ctx, "/proc/self/mem", top+"/one", nil)))
	equal(must(box.Stat(ctx, top+"/one", nil)).Size, int64(len(large)))

	watcher := must(box.Watch(ctx, top, nil))
	equal(must(box.MakeDir(ctx, top+"/new", nil)).Type, sbx.FileTypeDirectory)
	equal(must(watcher.Next(ctx)), sbx.FileEvent{Type: "create", Name: "new"})
	equal(len(must(watcher.Poll(ctx, 0))), 0)
	succeed(watcher.Stop(ctx))
	files := map[string][]byte{top + "/a": nil, top + "/b": large, top + "/c": []byte("c")}
	equal(len(must(box.WriteFiles(ctx, files, nil))), 3)
	equal(must(box.Move(ctx, odd.Path, top+"/new/plain", nil)).Size, 7)
	refused := as[*sbx.APIError](errorOf(box.Remove(ctx, top, nil)))
	equal([]string{refused.Code, refused.Errno}, []string{"folder_not_empty", "ENOTEMPTY"})
	equal(must(box.Remove(ctx, top, &sbx.RemoveOptions{Recursive: true})), true)
}

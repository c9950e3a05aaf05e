package main

import (
	"os"
	"path/filepath"

	sbx "sbx.example/sbx.git/sdk/go"
)

func volumes() {
	small := &sbx.VolumeOptions{SizeMiB: 16}
	folder := must(os.MkdirTemp("", "volume"))
	defer os.RemoveAll(folder)
	succeed(os.WriteFile(filepath.Join(folder, "in"), everyByte, 0o644))
	notTar := errorOf(client.CreateVolumeFrom(ctx, "data", filepath.Join(folder, "in"), small))
	equal(as[*sbx.APIError](notTar).HTTPStatus, 400)
	data := must(client.CreateVolumeFrom(ctx, "data", folder, small))
	equal(ids(client.ListVolumes(ctx)), []string{data.ID})

	box := must(client.CreateSandbox(ctx, &sbx.SandboxOptions{Volumes: []sbx.VolumeMount{data.At("/data")}}))
	succeed(run(box, "cp", "/data/in", "/data/out").CheckSuccess())
	saved := must(box.Snapshot(ctx, nil))
	equal(must(must(client.GetVolume(ctx, "data")).Refresh(ctx)).Users[0].ID, box.ID)
	succeed(box.Stop(ctx))
	equal(must(data.ReadFile(ctx, "out", nil)), everyByte)
	succeed(data.Delete(ctx))

	task := must(client.CreateTask(ctx, []string{"cat", "/data/out"}, &sbx.TaskOptions{Snapshot: saved.ID}))
	equal(must(task.Wait(ctx)).Stdout, everyByte)
	succeed(client.DeleteSnapshot(ctx, saved.ID))
}

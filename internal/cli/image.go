package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
)

var imageColumns = []column[api.Image]{
	{"IMAGE", func(i api.Image) string { return i.Image }},
	{"ID", func(i api.Image) string { return fmt.Sprintf("%.12s", strings.TrimPrefix(i.ImageID, "sha256:")) }},
	{"SIZE", func(i api.Image) string { return humanize.IBytes(uint64(i.SizeBytes)) }},
	{"ADDED", func(i api.Image) string { return ago(*i.CreatedAt) }},
}

func (a *app) imageCommand() *cobra.Command {
	return group("image", "Keep the container images that sandboxes can start from", a.imagePull(), a.imageImport(), a.imageList(), a.imageRemove())
}

func (a *app) imagePull() *cobra.Command {
	return &cobra.Command{
		Use: "pull IMAGE...", Short: "Pull images, or the newest of their tags", Args: takes(1, -1),
		Long: `Pull images, or the newest of their tags. The server uses its own user's Docker
credentials: those of "docker login", in ~/.docker or DOCKER_CONFIG.`,
		Example: "  sublet image pull python:3.12\n  sublet run --image python:3.12 -- python -V",
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(name string) (api.Image, string, error) {
				request, shown := api.AwaitImageRequest{InImage: api.InImage{Image: name}, WaitMS: 200}, newProgress("Pulling")
				image, err := s.PullImage(ctx, request)
				for ; err == nil && !image.Ready; image, err = s.GetImage(ctx, request) {
					shown.reach(image.ReceivedBytes, image.TotalBytes)
				}
				shown.finish()
				return image, image.Image, err
			})
		}),
	}
}

func (a *app) imageImport() *cobra.Command {
	return &cobra.Command{
		Use: "import FILE [IMAGE]", Short: `Add the images of an OCI archive, or of "docker save"`, Args: takes(1, 2),
		Long: `Add the images of an OCI archive, or of "docker save". Either may be compressed, and
- is stdin. They keep the names that the archive gives them, unless you give IMAGE,
a name such as my-tools:1 for an archive's only image. A tar of a plain root file
system is no image; "docker import" makes one of it.`,
		Example: "  docker save my-tools:1 | sublet image import -\n  sublet image import tools.oci.tar my-tools:1",
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			file, err := openInput(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			info, err := file.Stat()
			if err != nil {
				return err
			} else if info.IsDir() {
				return errors.New("that is a folder; for an OCI layout, run: tar -C FOLDER -c . | sublet image import - IMAGE")
			}
			shown := showProgress(file, info.Size())
			added, err := s.ImportImages(ctx, api.ImportImageRequest{Image: strings.Join(args[1:], "")}, shown)
			if shown.finish(); err != nil {
				return err
			}
			return printTable(a, added, added.Data, imageColumns)
		}),
	}
}

func (a *app) imageList() *cobra.Command {
	command := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List images, newest first", Args: takes(0, 0)}
	limit := limitFlag(command.Flags())
	command.RunE = a.asAdmin(func(ctx context.Context, s *session, _ []string) error {
		return printList(a, *limit, imageColumns, func(page api.Page) (api.List[api.Image], error) { return s.ListImages(ctx, page) })
	})
	return command
}

func (a *app) imageRemove() *cobra.Command {
	return &cobra.Command{
		Use: "rm IMAGE...", Short: "Delete images; what has started from them is unharmed", Args: takes(1, -1),
		RunE: a.asAdmin(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(name string) (api.Image, string, error) {
				image, err := s.DeleteImage(ctx, api.InImage{Image: name})
				return image, image.Image, err
			})
		}),
	}
}

// whilePulling repeats a call for as long as its image is on its way. Each waits a while.
func whilePulling[T any](call func() (T, error)) (T, error) {
	for {
		result, err := call()
		refusal, refused := errors.AsType[*api.Error](err)
		if !refused || !strings.HasPrefix(refusal.Message, stillPulling) {
			return result, err
		}
		news, _, _ := strings.Cut(refusal.Message, ";")
		warn("%s", news)
	}
}

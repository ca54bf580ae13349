package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

var imageColumns = []column[api.Image]{
	{"IMAGE", func(i api.Image) string { return i.Image }},
	{"ID", func(i api.Image) string { return fmt.Sprintf("%.12s", strings.TrimPrefix(i.ImageID, "sha256:")) }},
	{"SIZE", func(i api.Image) string { return humanize.IBytes(uint64(i.SizeBytes)) }},
	{"PROJECT", func(i api.Image) string { return i.ProjectID }},
	{"ADDED", func(i api.Image) string { return ago(*i.CreatedAt) }},
}

func (a *app) imageCommand() *cobra.Command {
	return group("image", "Keep the container images that sandboxes can start from",
		a.imagePull(), a.imageImport(), a.imageExport(), a.imageTag(), a.imageList(), a.imageRemove(), a.imagePrune())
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
	command := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Args: takes(0, 0),
		Short: "List the project's images and, for the admin, the machine's, newest first",
	}
	limit := limitFlag(command.Flags())
	command.RunE = a.asAdminIfPossible(func(ctx context.Context, s *session, _ []string) error {
		all, err := fetchAll(*limit, func(page api.Page) (api.List[api.Image], error) {
			return s.ListProjectImages(ctx, api.ListProjectImagesRequest{InProject: s.project, Page: page})
		})
		if err != nil && !a.lacksDefaultProject(err) {
			return err
		}
		err = a.onMachine(nil, func(admin *client.Client) error {
			machine, err := fetchAll(*limit, func(page api.Page) (api.List[api.Image], error) {
				return admin.ListImages(ctx, page)
			})
			all.Data, all.NextCursor = append(machine.Data, all.Data...), cmp.Or(machine.NextCursor, all.NextCursor)
			return err
		})
		if err != nil {
			return err
		}
		slices.SortStableFunc(all.Data, func(a, b api.Image) int { return b.CreatedAt.Compare(*a.CreatedAt) })
		return printFetched(a, all, imageColumns)
	})
	return command
}

// lacksDefaultProject reports whether an error says no more than that the operator has deleted that project.
func (a *app) lacksDefaultProject(err error) bool {
	return a.project == "" && api.CodeOf(err) == api.NotFound
}

// onMachine calls do for the machine's images. If the caller is not the admin, it returns otherwise.
func (a *app) onMachine(otherwise error, do func(admin *client.Client) error) error {
	admin, err := a.dialAsAdmin()
	if err == nil {
		err = do(admin)
	}
	if api.CodeOf(err) == api.PermissionDenied || errors.Is(err, fs.ErrPermission) {
		return otherwise
	}
	return err
}

func (s *session) image(name string) api.InProjectImage {
	return api.InProjectImage{InProject: s.project, InImage: api.InImage{Image: name}}
}

func (a *app) imageRemove() *cobra.Command {
	return &cobra.Command{
		Use: "rm IMAGE...", Short: "Delete images; what has started from them is unharmed", Args: takes(1, -1),
		RunE: a.asAdminIfPossible(func(ctx context.Context, s *session, args []string) error {
			return printEach(a, args, func(name string) (api.Image, string, error) {
				image, err := s.DeleteProjectImage(ctx, s.image(name))
				if api.CodeOf(err) == api.NotFound {
					err = a.onMachine(err, func(admin *client.Client) (err error) {
						image, err = admin.DeleteImage(ctx, api.InImage{Image: name})
						return err
					})
				}
				return image, image.Image, err
			})
		}),
	}
}

func (a *app) imageExport() *cobra.Command {
	var file string
	command := &cobra.Command{
		Use: "export IMAGE [-o FILE]", Short: "Write an image as an OCI archive", Args: takes(1, 1),
		Example: "  sublet image export tools -o tools.tar\n  sublet image export tools | docker load",
		RunE: a.asAdminIfPossible(func(ctx context.Context, s *session, args []string) error {
			if file == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("an archive is not for a terminal; give a file with -o, or a pipe")
			}
			archive, err := s.ExportProjectImage(ctx, s.image(args[0]))
			if api.CodeOf(err) == api.NotFound {
				err = a.onMachine(err, func(admin *client.Client) (err error) {
					archive, err = admin.ExportImage(ctx, api.InImage{Image: args[0]})
					return err
				})
			}
			if err != nil {
				return err
			}
			defer archive.Close()
			shown := showProgress(archive, 0)
			defer shown.finish()
			_, err = saveWhole(file, shown)
			return err
		}),
	}
	command.Flags().StringVarP(&file, "output", "o", "-", "the `file` to write, or - for stdout")
	return command
}

func (a *app) imageTag() *cobra.Command {
	return &cobra.Command{
		Use: "tag IMAGE NAME...", Short: "Give more names to an image that the project has built", Args: takes(2, -1),
		RunE: a.asAdminIfPossible(func(ctx context.Context, s *session, args []string) error {
			image, err := s.TagProjectImage(ctx, api.TagImageRequest{InProjectImage: s.image(args[0]), Names: args[1:]})
			if err != nil {
				return err
			}
			return a.print(image, image.ImageID)
		}),
	}
}

func (a *app) imagePrune() *cobra.Command {
	return &cobra.Command{
		Use: "prune", Short: "Delete the project's build cache; its images are unharmed", Args: takes(0, 0),
		RunE: a.asAdminIfPossible(func(ctx context.Context, s *session, _ []string) error {
			cleared, err := s.ClearBuildCache(ctx, s.project)
			if err != nil {
				return err
			}
			return a.print(cleared, "Freed "+humanize.IBytes(uint64(cleared.FreedBytes)))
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

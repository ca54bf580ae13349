package guest

import (
	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// dispatch runs a call and returns its last reply.
func (g *guest) dispatch(conn *guestapi.Conn, r *guestapi.Request) (guestapi.Reply, error) {
	switch {
	case r.Attach != nil:
		return guestapi.Reply{}, g.attach(conn, r.Attach)
	case r.WarmUp != nil:
		return guestapi.Reply{}, g.warmUp(r.WarmUp)
	case r.Lease != nil:
		return guestapi.Reply{}, g.lease(r.Lease, takeFiles(conn))
	case r.Which != nil:
		return guestapi.Reply{Names: g.env.which(r.Which)}, nil
	case r.Memory:
		return guestapi.Reply{Memory: g.limits.memory.use()}, nil
	case r.Activity:
		return guestapi.Reply{Activity: g.describeActivity(r.WithPorts)}, nil
	case r.Shutdown:
		g.shutdown(func() { _ = conn.Send(guestapi.Reply{Undoing: true}) }) // it goes on without a server too
		return guestapi.Reply{}, nil
	case r.CloseIfUnused:
		g.processes.closeIfUnused()
		return guestapi.Reply{}, nil
	case r.Halt != "":
		g.processes.halt(r.Halt)
		return guestapi.Reply{}, nil
	case r.KillAll:
		return guestapi.Reply{Count: g.processes.killAll()}, nil
	case r.Hold:
		return guestapi.Reply{}, g.hold(conn)
	case r.Suspend && onGVisor:
		return guestapi.Reply{}, g.suspend(conn)
	case r.Rebind != nil && onGVisor:
		g.rebind(r.Rebind, takeFiles(conn))
		return guestapi.Reply{}, nil
	case r.Resume != nil && onGVisor:
		return guestapi.Reply{}, g.resume(r.Resume)
	case r.NoSetID != nil:
		return guestapi.Reply{}, g.processes.spawner.forbidSetID(r.NoSetID)
	case r.Start != nil:
		return g.start(conn, r.Start)
	case r.Watch != "":
		return g.watch(conn, r.Watch)
	case r.Pace != "":
		return guestapi.Reply{}, g.pace(conn, r.Pace)
	case r.Pipes != "":
		return guestapi.Reply{}, g.joinPipes(conn, r.Pipes)
	case r.Tether != "":
		return guestapi.Reply{}, g.tether(conn, r.Tether)
	case r.Stdin != nil:
		return g.writeStdin(r.Stdin)
	case r.Kill != nil:
		g.kill(r.Kill)
		return guestapi.Reply{}, nil
	case r.Resize != nil:
		return guestapi.Reply{}, g.resize(r.Resize)
	case r.Defaults != nil:
		g.env.addBeneath(r.Defaults)
		return guestapi.Reply{}, nil
	case r.Trust != nil:
		trust.begin(r.Trust)
		return guestapi.Reply{}, nil
	case r.WorkDir != "":
		imageWorkDir.Store(&r.WorkDir)
		return guestapi.Reply{}, nil
	case r.Keep != "":
		g.sockets.keep(r.Keep, takeFiles(conn)...)
		return guestapi.Reply{}, nil
	case r.Fetch != "":
		return g.sockets.fetch(conn, r.Fetch)
	case r.Listen != "":
		return g.sockets.listen(conn, r.Listen)
	case r.Unlisten != "":
		g.sockets.unlisten(r.Unlisten)
		return guestapi.Reply{}, nil
	case r.Dial != 0:
		return guestapi.Reply{}, tunnel(conn, r.Dial)
	}
	return g.dispatchFiles(conn, r)
}

// dispatchFiles runs a call on the sandbox's files.
func (g *guest) dispatchFiles(conn *guestapi.Conn, r *guestapi.Request) (guestapi.Reply, error) {
	switch {
	case r.Read != nil:
		return onPath(r.Read.Path, func(name string) (guestapi.Reply, error) {
			return g.secrets.readFile(conn, name, r.Read)
		})
	case r.Write != nil:
		return onPath(r.Write.Path, func(name string) (guestapi.Reply, error) {
			return g.secrets.writeFile(name, r.Write, conn.BodyReader())
		})
	case r.Edit != nil:
		return onPath(r.Edit.Path, func(name string) (guestapi.Reply, error) {
			return g.secrets.editFile(name, r.Edit)
		})
	case r.Pack != nil:
		return onPath(*r.Pack, func(name string) (guestapi.Reply, error) { return guestapi.Reply{}, pack(conn, name) })
	case r.PackLink != nil:
		return onPath(*r.PackLink, func(name string) (guestapi.Reply, error) {
			return guestapi.Reply{}, packLink(conn, name)
		})
	case r.Unpack != nil:
		return onPath(*r.Unpack, func(name string) (guestapi.Reply, error) { return unpack(conn.BodyReader(), name) })
	case r.Stat != nil:
		return onPath(*r.Stat, func(name string) (guestapi.Reply, error) { return g.newDescriber().reply(name, 0) })
	case r.MakeFolder != nil:
		return onPath(*r.MakeFolder, g.newDescriber().makeFolder)
	case r.Move != nil:
		return g.newDescriber().move(r.Move)
	case r.Remove != nil:
		return onPath(*r.Remove, remove)
	case r.SetAccess != nil:
		return g.newDescriber().setAccess(r.SetAccess)
	case r.WithinWork != nil:
		return onPath(*r.WithinWork, checkWithinWork)
	case r.List != nil:
		return onPath(r.List.Path, func(name string) (guestapi.Reply, error) {
			return guestapi.Reply{}, g.newDescriber().list(conn, name, r.List.Depth)
		})
	case r.Notify != nil:
		return onPath(r.Notify.Path, func(name string) (guestapi.Reply, error) {
			return guestapi.Reply{}, g.notify(conn, name, r.Notify)
		})
	}
	return guestapi.Reply{}, api.Errorf(api.Unsupported,
		"this sandbox was started by an older version of Sublet; create a new one")
}

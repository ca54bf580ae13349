package guest

import (
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An interceptor answers the few system calls of commands to which the kernel's own answer does not suit a sandbox.
// It leaves only questions to the kernel, which are harmless whichever arguments the kernel then finds.
type interceptor struct {
	listener  int
	processes *table
	meter     *memoryMeter
	allocator allocator
	// inherited is the affinity that commands start with, and shown what they are told of it.
	inherited, shown unix.CPUSet
}

// A systemCall is struct seccomp_notif: a call in which a thread of a command waits for its answer.
type systemCall struct {
	id        uint64
	thread    uint32
	_         uint32
	number    int32
	_         uint32
	_         uint64
	arguments [6]uint64
}

// An answer is struct seccomp_notif_resp.
type answer struct {
	id           uint64
	value        int64
	negatedErrno int32
	flags        uint32
}

var leaveToKernel = answer{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}

// intercept has the calls of all later commands answered, as far as the kernel allows.
// Processors are those to show, or nil for all.
func intercept(processes *table, meter *memoryMeter, processors []int) error {
	i := &interceptor{processes: processes, meter: meter}
	questions := []uint32{unix.SYS_SYSINFO}
	if processors != nil {
		questions = append(questions, unix.SYS_SCHED_GETAFFINITY)
		for _, number := range processors {
			i.shown.Set(number)
		}
	}
	return processes.spawner.do(func() (err error) {
		const listen, toGuest = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, unix.SECCOMP_RET_USER_NOTIF
		_ = unix.SchedGetaffinity(0, &i.inherited) // if that fails, so does each later look, and the kernel answers
		i.listener, err = addFilter(callFilter(toGuest, questions), listen|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
		if err != nil && processors != nil {
			_ = unix.SchedSetaffinity(0, &i.shown) // which makes the kernel's own answer right
		}
		// Before Linux 5.19 a signal ends any such call, so an answer could land in memory that is in other use.
		if errors.Is(err, unix.EINVAL) {
			i.listener, err = addFilter(callFilter(toGuest, nil), listen)
		}
		// A process can have only one listener, and the server's container may have taken that.
		if errors.Is(err, unix.EBUSY) {
			_, err = addFilter(callFilter(unix.SECCOMP_RET_ERRNO|uint32(unix.EOPNOTSUPP), nil), 0)
		} else if err == nil {
			go i.serve()
		}
		return err
	})
}

// callFilter gives a verdict on some calls, and on a plain fallocate. The sandbox's filter checks the architecture.
func callFilter(verdict uint32, calls []uint32) []unix.SockFilter {
	const (
		load, jumpIfEqual, end = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_RET
		// These are offsets in struct seccomp_data.
		number, secondArgument = 0, 24
	)
	filter := []unix.SockFilter{{Code: load, K: number}}
	for _, call := range calls {
		filter = append(filter,
			unix.SockFilter{Code: jumpIfEqual, K: call, Jf: 1}, unix.SockFilter{Code: end, K: verdict})
	}
	return append(filter, []unix.SockFilter{
		{Code: jumpIfEqual, K: unix.SYS_FALLOCATE, Jf: 3},
		{Code: load, K: secondArgument},
		{Code: jumpIfEqual, K: 0, Jf: 1},
		{Code: end, K: verdict},
		{Code: end, K: unix.SECCOMP_RET_ALLOW},
	}...)
}

func (i *interceptor) serve() {
	// Since Linux 6.6, the caller and the guest can then take turns on one processor.
	_ = unix.IoctlSetInt(i.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	defer unix.Close(i.listener) // so that calls fail, and do not hang
	for {
		var call systemCall
		err := i.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call))
		switch {
		case errors.Is(err, unix.ENOENT): // the caller has gone
		case err != nil:
			return
		case call.number == unix.SYS_SYSINFO:
			i.reply(call, i.sysinfo(call))
		case call.number == unix.SYS_SCHED_GETAFFINITY:
			i.reply(call, i.affinity(call))
		default:
			go i.allocate(call)
		}
	}
}

func (i *interceptor) control(request uintptr, argument unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(i.listener), request, uintptr(argument)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

func (i *interceptor) reply(call systemCall, a answer) {
	a.id = call.id
	_ = i.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&a)) // the caller may have been killed
}

// waits reports whether the caller is still in its call. If so, its number has been no other's meanwhile.
func (i *interceptor) waits(call systemCall) bool {
	return i.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&call.id)) == nil
}

// asCaller calls f with the caller's folder in /proc and its uid, and with the ids that it takes to look into that.
func asCaller(call systemCall, f func(folder string, uid uint32) error) error {
	folder := "/proc/" + strconv.Itoa(int(call.thread))
	var owner unix.Stat_t
	if err := unix.Stat(folder, &owner); err != nil {
		return err
	}
	return account{uid: int(owner.Uid), gid: int(owner.Gid)}.do(func() error { return f(folder, owner.Uid) })
}

// store writes to the caller's memory. The kernel refuses that for a caller that is not dumpable.
func (i *interceptor) store(call systemCall, address uint64, content []byte) error {
	return asCaller(call, func(folder string, _ uint32) error {
		memory, err := unix.Open(folder+"/mem", os.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(memory)
		if !i.waits(call) {
			return unix.ESRCH
		}
		n, err := unix.Pwrite(memory, content, int64(address))
		if err == nil && n < len(content) {
			return unix.EFAULT
		}
		return err
	})
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// sysinfo is where C libraries, and so most runtimes, get the size of memory.
func (i *interceptor) sysinfo(call systemCall) answer {
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) != nil {
		return leaveToKernel
	}
	sandbox := unix.Sysinfo_t{
		Uptime: machine.Uptime, Loads: machine.Loads, Procs: machine.Procs,
		Unit: 1, Totalram: uint64(i.meter.total), Freeram: uint64(i.meter.total - i.meter.used.Load()),
	}
	if i.store(call, call.arguments[0], bytesOf(&sandbox)) != nil {
		return leaveToKernel
	}
	return answer{}
}

// affinity shows only the sandbox's share of the processors, and leaves its threads free to run on any idle one.
// A thread that has been given an affinity of its own is told that.
func (i *interceptor) affinity(call systemCall) answer {
	thread, room, address := int32(call.arguments[0]), uint32(call.arguments[1]), call.arguments[2]
	if thread == 0 {
		thread = int32(call.thread)
	}
	var actual unix.CPUSet
	// The same call says whether the kernel accepts that size, and how much of it it fills.
	size, _, errno := unix.RawSyscall(unix.SYS_SCHED_GETAFFINITY,
		uintptr(thread), min(uintptr(room), unsafe.Sizeof(actual)), uintptr(unsafe.Pointer(&actual)))
	if errno != 0 || actual != i.inherited || i.store(call, address, bytesOf(&i.shown)[:size]) != nil {
		return leaveToKernel
	}
	return answer{value: int64(size)}
}

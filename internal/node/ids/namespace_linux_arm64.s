#include "textflag.h"

#define SYS_exit 93
#define SYS_nanosleep 101
#define SYS_prctl 167
#define SYS_getppid 173
#define SYS_clone 220
#define PR_SET_PDEATHSIG 1
#define SIGKILL 9

// func cloneHolder(flags uintptr, lifetime *unix.Timespec, parent int) int
TEXT ·cloneHolder(SB), NOSPLIT|NOFRAME, $0-32
	MOVD flags+0(FP), R0
	MOVD lifetime+8(FP), R9 // the child must not read the stack, which it shares
	MOVD parent+16(FP), R10
	MOVD $0, R1
	MOVD $0, R2
	MOVD $0, R3
	MOVD $0, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ R0, child
	MOVD R0, ret+24(FP)
	RET

child:
	MOVD $PR_SET_PDEATHSIG, R0
	MOVD $SIGKILL, R1
	MOVD $SYS_prctl, R8
	SVC
	MOVD $SYS_getppid, R8
	SVC
	CMP R10, R0
	BNE exit // the parent died too early for the signal
	MOVD R9, R0
	MOVD $0, R1
	MOVD $SYS_nanosleep, R8
	SVC

exit:
	MOVD $0, R0
	MOVD $SYS_exit, R8
	SVC
	JMP exit // not reached

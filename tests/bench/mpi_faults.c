/* Linked into the MPI peer: on rank 1, the last element of each result of 1024 floats is wrong. */
#include <mpi.h>

enum {
    VICTIM_COUNT = 1024
};

static int spoil(void *data, int count, MPI_Datatype type, int result)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1 && count == VICTIM_COUNT && type == MPI_FLOAT)
        ((float *)data)[count - 1] += 1;
    return result;
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    return spoil(recvbuf, count, datatype,
                 PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm));
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    return spoil(buf, count, datatype, PMPI_Recv(buf, count, datatype, source, tag, comm, status));
}

int MPI_Sendrecv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest, int sendtag,
                 void *recvbuf, int recvcount, MPI_Datatype recvtype, int source, int recvtag,
                 MPI_Comm comm, MPI_Status *status)
{
    return spoil(recvbuf, recvcount, recvtype,
                 PMPI_Sendrecv(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount,
                               recvtype, source, recvtag, comm, status));
}

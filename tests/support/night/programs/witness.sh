# Sends one line to the night's witness, and sets $answer to its reply.
tell_witness() {
    exec 3<>"/dev/tcp/127.0.0.1/$NIGHT_WITNESS_PORT"
    echo "$*" >&3
    read -r answer <&3
    exec 3<&-
}

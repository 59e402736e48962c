# Sends a line to each TRANSPORT=ADDRESS argument, and prints whether that worked. Bash has no Unix sockets.
for argument; do
  transport=${argument%%=*} address=${argument#*=}
  [[ $transport == unix ]] && continue
  { echo shell >"/dev/$transport/${address/://}"; } 2>/dev/null && echo sent || echo refused
done

# A name server that answers 127.0.0.1 to everything. After SIGHUP, its next query takes 3 s.
use strict;
use warnings;
use IO::Socket::INET;

my $socket = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Proto => 'udp') or die "bind: $!";
my $is_cold;
$SIG{HUP} = sub { $is_cold = 1 };
STDOUT->autoflush;
print $socket->sockport, "\n";
while (1) {
    my $peer = recv($socket, my $query, 512, 0) or next;
    sleep 3 if $is_cold;
    $is_cold = 0;
    my ($id, $name, $type) = unpack 'n x10 Z* a4', $query;
    my $header = pack 'n6', $id, 0x8180, 1, 1, 0, 0;
    my $answer = pack 'n3 N n C4', 0xc00c, 1, 1, 0, 4, 127, 0, 0, 1;
    send $socket, "$header$name\0$type$answer", 0, $peer;
}

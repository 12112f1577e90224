sakia_test(net LABEL unit USES sakia_net sakia_peer brotlienc)

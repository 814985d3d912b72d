# Stands in for Vivado and for the shell's build script.
#
#   tclsh vivado.tcl FOLDER SCRIPT [VARIABLE VALUE]...
#
# Prints each file, pblock and timed port that a command is given, and each global variable that SCRIPT changes.

proc take_files {command files} {
    foreach file $files {
        if {![file isfile $file]} { error "$command: there is no file $file" }
        puts "$command $file"
        if {$command eq "read_xdc"} { source $file }
    }
}
proc read_verilog {args} { take_files read_verilog [lindex $args end] }
proc read_mem {files} { take_files read_mem $files }
proc read_xdc {args} { take_files read_xdc [lindex $args end] }
proc get_files {files} { take_files get_files $files }
proc get_timing_paths {check args} { return $check }
proc get_property {name check} { return [set ::slack$check] }
proc synth_design {args} { puts "synth_design $args" }
proc create_ip {args} { puts "create_ip $args" }
proc get_ips {name} { return $name }
proc set_property {name args} { if {$name eq "-dict"} { puts "set_property $args" } }
proc get_pblocks {name} { return $name }
proc get_cells {args} { return [lindex $args 0] }
proc get_ports {args} { return [lindex $args 0] }
proc add_cells_to_pblock {pblock cells} { puts "add_cells_to_pblock $pblock $cells" }
proc set_input_delay {args} { puts "set_input_delay [lindex $args end]" }
proc set_output_delay {args} { puts "set_output_delay [lindex $args end]" }
foreach command {
    create_clock create_pblock get_clocks opt_design phys_opt_design place_design
    report_timing_summary report_utilization resize_pblock route_design set_max_delay
} {
    proc $command {args} {}
}

proc globals {} {
    set found [dict create commands [lsort [info commands ::*]]]
    foreach name [info globals] {
        if {![array exists ::$name]} { dict set found $name [set ::$name] }
    }
    return $found
}

apply {{folder script args} {
    set defaults {
        board au250 min_pkt_len 64 max_pkt_len 4182 num_cmac_port 1 num_phys_func 1 num_qdma 1
        use_phys_func 1 include_dirs {} slack-setup 0.1 slack-hold 0.01
    }
    foreach {name value} [concat $defaults $args] { set ::$name $value }
    set before [globals]
    if {$script eq "build_box_250mhz.tcl"} {
        uplevel #0 [list source [file join $folder box_250mhz box_250mhz_axi_crossbar.tcl]]
        read_verilog [list [file join $folder box_250mhz box_250mhz_address_map.v]]
        cd $folder
    } else {
        set script [file join $folder $script]
    }
    uplevel #0 [list source $script]
    dict for {name value} [globals] {
        if {![dict exists $before $name] || [dict get $before $name] ne $value} {
            puts "changed $name [join $value]"
        }
    }
}} {*}$argv
